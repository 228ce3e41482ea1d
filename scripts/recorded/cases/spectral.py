"""Fourier transforms."""

import torch
from torch import Tensor, fft

from scripts.recorded import case, floats


def of_reals(x: Tensor) -> list[Tensor]:
    return [
        *(fft.fft(x), fft.rfft(x), fft.rfft(x, 4, 0, "ortho"), fft.ihfft(x), fft.rfft2(x)),
        *(
            fft.rfftn(x, (2, 9), norm="forward"),
            fft.ihfftn(x),
            fft.fftshift(x),
            fft.ifftshift(x, 1),
        ),
    ]


def of_complex(z: Tensor) -> list[Tensor]:
    return [
        *(fft.fft(z, 11), fft.ifft(z, dim=0), fft.fft2(z), fft.ifftn(z, norm="ortho")),
        *(fft.irfft(z), fft.irfft(z, 7), fft.hfft(z), fft.irfft2(z, (3, 5)), fft.hfftn(z)),
    ]


def short_time(x: Tensor) -> list[Tensor]:
    window = torch.hann_window(8)
    frames = torch.stft(x, 8, 2, window=window, return_complex=True)
    return [
        frames,
        torch.stft(x, 8, 3, 6, window[1:7], False, "reflect", True, False, return_complex=True),
        torch.istft(frames, 8, 2, window=window),
        torch.istft(frames, 8, 2, window=window, length=17),
    ]


case("reals", of_reals, floats(3, 6), decomposed=True)
case("complex", of_complex, floats(3, 5, dtype=torch.cdouble))
case(
    "dynamic",
    lambda x: fft.irfft(fft.rfft(x) ** 2, x.shape[1]),
    floats(2, 16, dtype=torch.double),
    dynamic=True,
    then=[(floats(3, 97, dtype=torch.double),), (floats(2, 60, dtype=torch.double),)],
)
case("frequencies", lambda _: (fft.fftfreq(5, 0.5), fft.rfftfreq(6)), floats())
case("short_time", short_time, floats(2, 20))
