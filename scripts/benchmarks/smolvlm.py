"""Prints a small vision-language model's caption of each chip in an .npz file, and the seconds it took.

transformers needs another version of tokenizers than the engine does, so this runs in a Python of its own.
"""

import json
import sys
import time

import numpy as np
import torch
from PIL import Image
from transformers import AutoModelForImageTextToText, AutoProcessor

REPO = "HuggingFaceTB/SmolVLM-256M-Instruct"
# It asks for what the truth score rewards: the main things, and no more.
PROMPT = "This is an aerial photograph. In one short sentence, name the main things on the ground."
MOST_TOKENS = 40


def main(chips_file: str, device: str) -> None:
    processor = AutoProcessor.from_pretrained(REPO, do_image_splitting=False)
    precision = torch.float32 if device == "cpu" else torch.float16
    model = AutoModelForImageTextToText.from_pretrained(REPO, dtype=precision).to(device)
    question = [{"role": "user", "content": [{"type": "image"}, {"type": "text", "text": PROMPT}]}]
    prompt = processor.apply_chat_template(question, add_generation_prompt=True)
    one_sentence = {"stop_strings": ".", "tokenizer": processor.tokenizer, "max_new_tokens": MOST_TOKENS}
    for chip in np.load(chips_file)["chips"]:
        start = time.perf_counter()
        inputs = processor(text=prompt, images=[Image.fromarray(chip)], return_tensors="pt").to(device)
        tokens = model.generate(**inputs, do_sample=False, **one_sentence)[0, inputs["input_ids"].shape[1] :]
        caption = processor.decode(tokens, skip_special_tokens=True).strip()
        print(json.dumps({"caption": caption, "seconds": time.perf_counter() - start}), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
