"""The words of a report, in English and in Chinese."""

LANGUAGES = "en", "zh"

_WORDS = {
    "variant": ("Variant", "方案"),
    "runs": ("Runs", "训练次数"),
    "some of": ("{} of {}", "{}/{}"),
    "return": ("Return", "回报"),
    "length": ("Episode length", "回合长度"),
    "difference": ("Difference", "差值"),
    "reference": ("reference", "参照"),
    "p": ("p", "p 值"),
    "won": ("Won", "胜率"),
    "tied": ("Tied", "持平"),
    "best": ("Best weights", "最佳权重"),
    "last": ("Last weights", "最终权重"),
    "worst": ("Worst run", "最差一次"),
    "seconds": ("Seconds per run", "每次用时（秒）"),
    "settings": ("Settings in which the rows differ", "各行不同的设置"),
    "on episodes": ("{} on the same {} test episodes", "{}，均在同样的 {} 个测试回合上测得"),
    "on cases": ("{} on the same {} test instances", "{}，均在同样的 {} 个测试实例上测得"),
    "on their own": ("{}, each run on episodes of its own", "{}，每次训练的测试回合各不相同"),
    "higher": ("{}; higher is better.", "{}；越高越好。"),
    "lower": ("{}; lower is better.", "{}；越低越好。"),
    "by best": ("A run plays by its best weights in validation.", "每次训练取验证时最佳的权重。"),
    "by last": ("A run plays by its last weights.", "每次训练取最终的权重。"),
    "intervals": (
        "Brackets hold 95% intervals, over both seeds and episodes.",
        "方括号内为 95% 置信区间，同时计入随机种子和测试回合两种偶然因素。",
    ),
    "one run": ("A single run gives no interval.", "只训练一次的方案没有区间。"),
    "against": (
        "Differences and wins are against the reference. The p-values are two-sided, and not "
        "corrected for the number of rows.",
        "差值和胜率均相对于参照。p 值为双侧，未做多重比较校正。",
    ),
    "departs": (
        "{}: departs from the plain algorithm by {}.",
        "{}：与原算法不同之处为 {}。",
    ),
    "other task": (
        "{}: not compared, as its rewards may differ from the reference's by {}. Name a metric "
        "from info, or the metric return if the rewards are the same.",
        "{}：未作比较，因为它的 {} 与参照不同，奖励可能也不同。请指定 info 中的某个指标；"
        "若奖励相同，可指定指标 return。",
    ),
    "cut": (
        "{}: {} episodes were cut at the step cap.",
        "{}：有 {} 个回合在步数上限处被截断。",
    ),
    "left out": (
        "Left out, as they were scored on another test: {}.",
        "以下各行用的是另一组测试，故未列出：{}。",
    ),
    "step": ("Environment steps", "环境步数"),
    "episode": ("Training episodes", "训练回合数"),
    "in validation": ("{} in validation", "{}（验证）"),
    "in training": ("{} in training", "{}（训练）"),
    "in the test": ("{} in the test", "{}（测试）"),
    "bands": ("Mean and range of the seeds", "各随机种子的均值和范围"),
    "one seed": ("One run each", "各训练一次"),
    "smoothed": ("{}, smoothed by a moving mean of {} points", "{}，经 {} 点滑动平均"),
    "bars": ("Means with 95% intervals", "均值及 95% 置信区间"),
}


def words_in(lang: str) -> dict[str, str]:
    return {key: texts[LANGUAGES.index(lang)] for key, texts in _WORDS.items()}
