"""Time two pretrained models under their suggested schedules, beside eager PyTorch and ONNX Runtime."""

import argparse
import io
import time

import numpy as np
import onnxruntime
import torch
import transformers
from peers import limit_threads
from timing import keep_freed_memory, race

import payload_ir
import transform_script
from payload_ir.importers.pytorch import export_text

MODELS = {
    "microsoft/resnet-18": (transformers.AutoModelForImageClassification, lambda: torch.randn(1, 3, 224, 224)),
    "distilbert/distilbert-base-uncased": (transformers.AutoModel, lambda: torch.randint(30000, (1, 128))),
}


class FirstOutput(torch.nn.Module):
    def __init__(self, model: torch.nn.Module) -> None:
        super().__init__()
        self.model = model

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return self.model(x)[0]


def measure(name: str, thread_counts: list[int]) -> None:
    loader, example = MODELS[name]
    model, x = FirstOutput(loader.from_pretrained(name)).eval().requires_grad_(False), example()
    array, wanted = x.numpy(), model(x).numpy()
    text = export_text(model, (x,))
    exported = io.BytesIO()
    torch.onnx.export(model, (x,), exported, input_names=["x"], dynamo=False)
    for threads in thread_counts:
        limit_threads(threads)
        settings = onnxruntime.SessionOptions()
        settings.intra_op_num_threads = threads
        session = onnxruntime.InferenceSession(exported.getvalue(), settings, ["CPUExecutionProvider"])
        started = time.perf_counter()
        module = payload_ir.parse(text)
        kernel = payload_ir.compile(transform_script.apply(module, transform_script.suggest(module)), threads=threads)
        seconds = time.perf_counter() - started
        np.testing.assert_allclose(kernel(array), wanted, rtol=1e-3, atol=1e-3)
        times = race(
            {
                "ours": lambda kernel=kernel: kernel(array),
                "PyTorch": lambda: model(x),
                "ONNX Runtime": lambda session=session: session.run(None, {"x": array}),
            },
            calls=3,
        )
        ours = times.pop("ours")
        peers = " | ".join(f"{peer:.1f} ({peer / ours:.2f})" for peer in times.values())
        error = np.abs(kernel(array) - wanted).max()
        print(f"| {name} | {threads} | {seconds:.0f} | {error:.0e} | {ours:.1f} | {peers} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(MODELS))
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
