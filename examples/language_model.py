"""The landscape of a pretrained language model, and the curvature of its last block.

Needs PyTorch and Transformers, and downloads distilbert/distilgpt2 (350 MB) from the Hugging Face hub.
"""

import matplotlib.pyplot as plt
from transformers import AutoModelForCausalLM, AutoTokenizer

import lossmap

NAME = "distilbert/distilgpt2"
SENTENCES = [
    "The river rose in the night, and by morning the lower road was under water.",
    "She opened the window and listened to the rain.",
    "A good map leaves out almost everything, and that is why it is useful.",
    "The train to the coast leaves at seven.",
    "He counted the coins twice, put them back in the jar, and went to bed.",
    "Bread needs only flour, water, salt and time.",
]

tokenizer, model = AutoTokenizer.from_pretrained(NAME), AutoModelForCausalLM.from_pretrained(NAME)
tokenizer.pad_token = tokenizer.eos_token
batch = dict(tokenizer(SENTENCES, padding=True, return_tensors="pt"))
batch["labels"] = batch["input_ids"].masked_fill(batch["attention_mask"] == 0, -100)

# With no loss and no target, the batch goes in as keywords and the model's own loss comes out.
land = lossmap.compute(batch, model, grid={"alpha": (-0.6, 0.6, 11), "beta": (-0.6, 0.6, 11)})
print(land)
print(f"Transformers itself gives {model(**batch).loss.item():.5f}")

last_block = {"parameters": ["transformer.h.5.*"]}
curvature = {"top": 3, "tolerance": 0.01}
sharpest = lossmap.compute(batch, model, directions=last_block, curvature=curvature, grid={"alpha": [0]})
print(sharpest)

figure, (left, right) = plt.subplots(1, 2, figsize=(14, 6), layout="constrained")
land.plot(ax=left)
sharpest.plot("spectrum", ax=right)
figure.savefig("language_model.png")
