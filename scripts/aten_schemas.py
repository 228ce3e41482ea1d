"""Writes the built-in schema table, crates/schema/data/aten.txt, from the installed torch.

Needs torch, torchao, torchvision and transformers, since exported models call operators of each.
"""

import importlib
from pathlib import Path

import torch

TABLE = Path(__file__).resolve().parent.parent / "crates/schema/data/aten.txt"

# Each namespace, and the module whose import registers its operators.
NAMESPACES = {
    "aten": "torch",
    "export": "torch.export.custom_ops",
    "prims": "torch._prims",
    "quantized_decomposed": "torch.ao.quantization.fx._decomposed",
    "torch_nn": "torch.nn.modules.linear_cross_entropy",
    "torchao": "torchao.quantization",
    "torchvision": "torchvision",
    "transformers": "transformers.integrations.moe",
}


def registered_schemas() -> list[str]:
    """Lists schemas sorted by name, keeping each name's overloads in registration order."""
    wanted: list[str] = []
    # Each namespace is listed at once, since later imports add Inductor's own operators to it.
    for namespace, module in NAMESPACES.items():
        importlib.import_module(module)
        names = {schema.name for schema in torch._C._jit_get_all_schemas()}
        wanted += sorted(name for name in names if name.partition("::")[0] == namespace)
    schemas = (
        str(schema) for name in wanted for schema in torch._C._jit_get_schemas_for_operator(name)
    )
    return list(dict.fromkeys(schemas))


def main() -> None:
    schemas = registered_schemas()
    TABLE.write_text("".join(f"{schema}\n" for schema in schemas), encoding="utf-8")
    print(f"{len(schemas)} schemas from torch {torch.__version__}")


if __name__ == "__main__":
    main()
