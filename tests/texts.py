"""Made-up reviews, in which two words among many idle ones tell the mood."""

import numpy as np
import pandas as pd

TELLING = {"good": ("great", "superb"), "bad": ("awful", "broken")}
TELLING_CHINESE = {"good": ("很好", "喜欢"), "bad": ("太差", "失望")}


def reviews(count, chinese=False, seed=0):
    rng = np.random.default_rng(seed)
    moods = rng.choice(["good", "bad"], count)
    texts = []
    for mood in moods:
        idle = [chr(0x4E00 + number) if chinese else f"w{number}" for number in rng.zipf(1.5, 6) % 150]
        words = rng.permutation([*idle, *rng.choice((TELLING_CHINESE if chinese else TELLING)[mood], 2)])
        texts.append("".join(words) + "。" if chinese else "The {}, {} {} {} {} {} {} {}!".format(*words))
    shops = rng.choice(["north", "south"], count)
    return pd.DataFrame({"review": texts, "year": rng.integers(2000, 2020, count), "shop": shops, "mood": moods})
