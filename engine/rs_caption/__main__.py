from rs_caption.cli import main

if __name__ == "__main__":
    main(prog_name="rs-caption")
