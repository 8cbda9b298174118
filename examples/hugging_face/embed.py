"""Compare sentences with a stock Hugging Face model, compiled to a kernel that then needs no PyTorch.

pip install 'transform-script[models]'
python embed.py [MODEL]
"""

import sys

import torch
from transformers import AutoModel, AutoTokenizer

import payload_ir
import transform_script

name = sys.argv[1] if len(sys.argv) > 1 else "sentence-transformers/all-MiniLM-L6-v2"
sentences = ["The cat sleeps on the sofa.", "A kitten naps on the couch.", "Interest rates rose again."]
tokens = dict(AutoTokenizer.from_pretrained(name)(sentences, padding="max_length", max_length=16, return_tensors="pt"))
model = AutoModel.from_pretrained(name).eval()

module = payload_ir.from_torch(model, kwargs=tokens)
payload_ir.compile(transform_script.apply(module, transform_script.suggest(module))).save("embed.kernel")

states = payload_ir.load_kernel("embed.kernel")(**tokens).last_hidden_state
with torch.no_grad():
    torch.testing.assert_close(states, model(**tokens).last_hidden_state, rtol=1e-3, atol=1e-3)

embeddings = torch.nn.functional.normalize((states * tokens["attention_mask"][..., None]).sum(1))
for sentence, similarity in zip(sentences, embeddings @ embeddings[0], strict=True):
    print(f"{similarity:5.2f}  {sentence}")
