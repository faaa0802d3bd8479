"""Single-trial N400 amplitudes (Frank et al. 2015) on GPT-2's surprisal.

The amplitudes are in µV and surprisal is in bits, so a negative slope is a larger N400 for less expected words.
"""

import psylm

data = psylm.load_dataset("frank2015")  # rejected epochs and words have n400 = NaN, so the sentences stay whole
data = psylm.score(data, "gpt2")

controls = "baseline + log_freq + length + position + (1 | subject) + (1 | word_id)"
fit = psylm.lmer(f"n400 ~ surprisal + {controls}", data)
print(fit)
print()
print(psylm.compare(psylm.lmer(f"n400 ~ {controls}", data), fit))
