"""Fonts for a user's text in a plot. Matplotlib's own has no Chinese."""

from contextlib import suppress

from matplotlib import font_manager, rcParams

NO_CHINESE = (
    "no font with Chinese characters is installed; install Noto Sans CJK SC (on Debian or Ubuntu: "
    "apt install fonts-noto-cjk)"
)
_CHINESE = (
    "Noto Sans CJK SC",
    "Noto Sans CJK JP",
    "Microsoft YaHei",
    "PingFang SC",
    "Hiragino Sans GB",
    "WenQuanYi Micro Hei",
    "WenQuanYi Zen Hei",
    "SimHei",
)


def chinese_fonts() -> list[str]:
    installed = set(font_manager.get_font_names())
    return [name for name in _CHINESE if name in installed]


def _find_new_fonts() -> None:
    """Matplotlib lists the fonts only once, and so misses one that was installed on our advice."""
    known = {font.fname for font in font_manager.fontManager.ttflist}
    for path in set(font_manager.findSystemFonts()) - known:
        with suppress(Exception):
            font_manager.fontManager.addfont(path)


def font_families() -> list[str]:
    return [*rcParams["font.family"], *chinese_fonts()]


def can_show_chinese() -> bool:
    if not chinese_fonts():
        _find_new_fonts()
    return bool(chinese_fonts())
