"""Every model of torchvision, and a small member of many timm families."""

from collections.abc import Iterator
from fnmatch import fnmatchcase
from functools import partial
from typing import Any

import torch

from scripts.sweeps.models import Architecture, Example, Form
from scripts.sweeps.models.weights import shorten, uninitialised

NO_BACKBONE = {"weights_backbone": None}
SMALL_DETECTOR = NO_BACKBONE | {"min_size": 64, "max_size": 64}
NO_SIDE_HEADS = {"aux_logits": False, "init_weights": False}
# The first pattern that matches gives the input's shape and the builder's options.
TORCHVISION: dict[str, tuple[tuple[int, ...], dict[str, Any]]] = {
    "*inception_v3": ((1, 3, 107, 107), NO_SIDE_HEADS),
    "*googlenet": ((1, 3, 64, 64), NO_SIDE_HEADS),
    "vit_h_14": ((1, 3, 56, 56), {"image_size": 56}),
    "vit_*": ((1, 3, 64, 64), {"image_size": 64}),
    "maxvit_t": ((1, 3, 224, 224), {}),
    "deeplabv3_*": ((1, 3, 64, 64), NO_BACKBONE),
    "fcn_*": ((1, 3, 64, 64), NO_BACKBONE),
    "lraspp_*": ((1, 3, 64, 64), NO_BACKBONE),
    "ssd*": ((1, 3, 64, 64), NO_BACKBONE),
    "*rcnn_*": ((1, 3, 64, 64), SMALL_DETECTOR | {"rpn_post_nms_top_n_test": 8}),
    "retinanet_*": ((1, 3, 64, 64), SMALL_DETECTOR),
    "fcos_*": ((1, 3, 64, 64), SMALL_DETECTOR),
    "mvit_*": ((1, 3, 16, 224, 224), {}),
    "s3d": ((1, 3, 14, 224, 224), {}),
    "swin3d_*": ((1, 3, 4, 64, 64), {}),
    "*3*_18": ((1, 3, 4, 32, 32), {}),
    "r2plus1d_18": ((1, 3, 4, 32, 32), {}),
    "raft_*": ((1, 3, 128, 128), {}),
    "*": ((1, 3, 64, 80), {}),
}

# A size follows the name of a model that cannot run at 64 by 64. `=` also passes it as `img_size`.
TIMM = """
    beit_base_patch16_224=64 cait_xxs24_224=64 coat_lite_tiny=64 coatnet_nano_rw_224=64
    convit_tiny=64 convmixer_768_32 convnextv2_atto crossvit_tiny_240:240 cspresnet50 davit_tiny
    deit_tiny_distilled_patch16_224=64 dla34 dm_nfnet_f0 dpn68 ecaresnet26t edgenext_xx_small
    efficientformerv2_s0=64 efficientvit_b0 efficientvit_m0:224 ese_vovnet19b_dw
    eva02_tiny_patch14_224=56 fastvit_t8 focalnet_tiny_srf gcvit_xxtiny:224 ghostnetv2_100
    gmlp_ti16_224=64 halonet26t:256 hgnetv2_b0 hiera_tiny_224:224 inception_next_atto
    lambda_resnet26t levit_128s:224 mambaout_femto mixer_s32_224=64 mixnet_s mobilenetv4_conv_small
    mobileone_s0 mobilevit_xxs mobilevitv2_050 mvitv2_tiny=64 nest_tiny=64 pit_ti_224=64
    poolformerv2_s12 pvt_v2_b0 regnetz_005 repghostnet_050 repvit_m0_9 res2net50_26w_4s
    resmlp_12_224=64 resnest14d resnetblur18 resnetv2_50d_evos rexnet_100 selecsls42 sequencer2d_s
    skresnet18 starnet_s050 swinv2_tiny_window8_256=128 tf_efficientnetv2_b0 tiny_vit_5m_224
    tnt_s_patch16_224=64 tresnet_m twins_svt_small visformer_tiny=64 vit_tiny_patch16_224=64
    volo_d1_224=64 xception41 xcit_nano_12_p16_224
"""
OTHER_FORMS: dict[str, tuple[Form, ...]] = {
    "resnet18": ("bfloat16", "dynamic", "decomposed"),
    "mobilenet_v3_small": ("float16", "dynamic", "decomposed"),
    "swin_t": ("decomposed",),
    "lraspp_mobilenet_v3_large": ("dynamic",),
    "convnextv2_atto": ("bfloat16", "dynamic"),
    "vit_tiny_patch16_224": ("bfloat16", "decomposed"),
    "pvt_v2_b0": ("dynamic",),
}


def picture_example(model: torch.nn.Module, shape: tuple[int, ...]) -> Example:
    larger = torch.randn(2, *shape[1:-2], shape[-2] + 64, shape[-1] + 32)
    return Example(shorten(model), (torch.randn(shape),), {}, ((larger,), {}))


def from_torchvision(name: str) -> Example:
    from torchvision.models import get_model

    shape, options = next(entry for glob, entry in TORCHVISION.items() if fnmatchcase(name, glob))
    with uninitialised():
        model = get_model(name, weights=None, **options)
    if name.startswith("raft"):
        return Example(model, (torch.randn(shape), torch.randn(shape)), {"num_flow_updates": 2})
    return picture_example(model, shape)


def from_timm(name: str, size: int, options: dict[str, Any]) -> Example:
    import timm

    with uninitialised():
        model = timm.create_model(name, num_classes=50, **options)
    return picture_example(model, (1, 3, size, size))


def architectures() -> Iterator[Architecture]:
    from torchvision.models import list_models

    builders = []
    for entry in TIMM.split():
        name, _, digits = entry.replace("=", ":").partition(":")
        size = int(digits or 64)
        options = {"img_size": size} if "=" in entry else {}
        builders.append(("timm", name, partial(from_timm, name, size, options)))
    builders += [("torchvision", name, partial(from_torchvision, name)) for name in list_models()]
    for suite, name, build in builders:
        yield Architecture(suite, name, build)
        yield from (Architecture(suite, name, build, form) for form in OTHER_FORMS.get(name, ()))
