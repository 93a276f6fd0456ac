import sys

from rs_caption.usage import HELP, HELP_OPTIONS


def main() -> None:
    if len(sys.argv) == 2 and sys.argv[1] in HELP_OPTIONS:
        print(HELP)
        return
    from rs_caption import cli

    cli.main(prog_name="rs-caption")


if __name__ == "__main__":
    main()
