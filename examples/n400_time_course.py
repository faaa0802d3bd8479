"""When and where the N400 appears: in one subject's single trials, and in 26 subjects' averages. Needs the extra erp.

Beside each search over the whole scalp and epoch stands the window that the data's tutorial chose in advance.
"""

import psylm

print("Word pairs (van Vliet): a weaker forward association (FAS) gives a more negative wave\n")
priming = psylm.regress_erp("eeg ~ FAS", psylm.fetch_dataset("vanvliet_priming"))
print(priming)
r = psylm.correlate(psylm.load_dataset("vanvliet_priming"), "n400", "FAS", by="epoch").correlations.iloc[0]
print(f"\nP3, Pz and P4, 300-470 ms: r = {r.estimate:.2f} [{r.conf_low:.2f}, {r.conf_high:.2f}] (reference: 0.30)")

print("\n\nSentences (Dalhousie, NESC 3505): semantic violations against controls\n")
files, conditions = psylm.fetch_dataset("dalhousie_n400"), {"condition": ["Control", "Violation"]}
sentences = psylm.regress_erp("eeg ~ condition + (1 | subject)", files, where=conditions, window=(0, 900))
print(sentences)
at_cz = sentences.waveforms("conditionViolation")["Cz"]
print(f"\nCz, 400-600 ms: {at_cz.loc[399:601].mean():.2f} µV (reference: -1.96)")
print(f"The difference at Cz is greatest at {at_cz.idxmin():.0f} ms: {at_cz.min():.2f} µV")
