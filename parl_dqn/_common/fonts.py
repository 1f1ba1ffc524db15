"""Fonts for a user's text in a plot. Matplotlib's own has no Chinese."""

from matplotlib import font_manager, rcParams

_CHINESE = (
    "Noto Sans CJK SC",
    "Noto Sans CJK JP",
    "Microsoft YaHei",
    "PingFang SC",
    "WenQuanYi Micro Hei",
    "WenQuanYi Zen Hei",
    "SimHei",
)


def font_families() -> list[str]:
    installed = set(font_manager.get_font_names())
    return [*rcParams["font.family"], *(name for name in _CHINESE if name in installed)]
