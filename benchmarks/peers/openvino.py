"""OpenVINO's CPU plugin, on the ONNX form of the model."""

from pathlib import Path

import openvino

from benchmarks.case import Case
from benchmarks.peers import Call, converted


def convert(case: Case, folder: Path) -> None:
    model = openvino.Core().read_model(converted(case, "ort") / "model.onnx")
    openvino.save_model(model, folder / "model.xml", compress_to_fp16=False)


def load(case: Case, folder: Path, threads: int) -> Call:
    core = openvino.Core()
    core.set_property({"CACHE_DIR": str(folder / "compiled")})
    # Left alone, it computes in bfloat16 or float16 on the processors that have them.
    precision = dict.fromkeys(("INFERENCE_PRECISION_HINT", "KV_CACHE_PRECISION"), "f32")
    latency = {"PERFORMANCE_HINT": "LATENCY", "INFERENCE_NUM_THREADS": threads}
    model = core.compile_model(folder / "model.xml", "CPU", precision | latency)
    request = model.create_infer_request()
    for name, array in case.arguments().items():
        request.set_tensor(name, openvino.Tensor(array))
    return lambda: request.infer(share_outputs=True).to_tuple()
