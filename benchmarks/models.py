"""Time pretrained models under their suggested schedules, beside eager PyTorch and ONNX Runtime."""

import argparse
import time

import numpy as np
import onnxruntime
import torch
import transformers
from peers import limit_threads
from timing import keep_freed_memory, race

import payload_ir
import transform_script

MODELS = ["distilbert/distilbert-base-uncased", "google/vit-base-patch16-224", "microsoft/resnet-50"]


class FirstOutput(torch.nn.Module):
    def __init__(self, model: torch.nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return self.model(x)[0]


def measure(name: str, thread_counts: list[int]) -> None:
    pretrained = transformers.AutoModel.from_pretrained(name, attn_implementation="eager")
    takes_images = pretrained.main_input_name == "pixel_values"
    x = torch.randn(1, 3, 224, 224) if takes_images else torch.randint(1000, 20000, (1, 128))
    model = FirstOutput(pretrained).eval().requires_grad_(False)
    array, wanted = x.numpy(), model(x).numpy()
    exported = torch.onnx.export(model, (x,), verbose=False).model_proto.SerializeToString()
    for threads in thread_counts:
        limit_threads(threads)
        settings = onnxruntime.SessionOptions()
        settings.intra_op_num_threads = threads
        session = onnxruntime.InferenceSession(exported, settings, ["CPUExecutionProvider"])
        started = time.perf_counter()
        module = payload_ir.from_torch(model, x)
        kernel = payload_ir.compile(transform_script.apply(module, transform_script.suggest(module)), threads=threads)
        seconds = time.perf_counter() - started
        np.testing.assert_allclose(kernel(array), wanted, rtol=1e-3, atol=1e-3)
        times = race(
            {
                "ours": lambda kernel=kernel: kernel(array),
                "PyTorch": lambda: model(x),
                "ONNX Runtime": lambda session=session: session.run(None, {"x": array}),
            },
            turns=3,
        )
        ours = times.pop("ours")
        peers = " | ".join(f"{peer:.1f} ({peer / ours:.2f})" for peer in times.values())
        error = np.abs(kernel(array) - wanted).max()
        print(f"| {name} | {threads} | {seconds:.0f} | {error:.0e} | {ours:.1f} | {peers} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=MODELS, help="on Hugging Face")
    parser.add_argument("--threads", type=int, nargs="+", default=[1])
    options = parser.parse_args()
    keep_freed_memory()
    torch.manual_seed(0)
    print("| Model | Threads | Seconds to build | Error | Our ms | PyTorch ms (ratio) | ONNX Runtime ms (ratio) |")
    print("| --- |" + " ---: |" * 6)
    for name in options.names:
        measure(name, options.threads)


if __name__ == "__main__":
    main()
