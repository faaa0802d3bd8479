"""Small studies that need neither a network nor third-party data."""

import warnings

import psylm

MATERIALS = """format = 1
[[stimuli]]
template = "relative_clauses"
items = 8
"""
READERS = """
[simulate]
subjects = 12
effects = { "rc_verb[object]" = 150 }
"""
VERB = """
[analyses.verb]
kind = "lmer"
formula = "log(rt) ~ extraction + (1 | subject) + (1 | item)"
data.where.region = "rc_verb"
"""
MEANS = """
[analyses.means]
kind = "condition_means"
"""
ARPA = "\\data\\\nngram 1=5\n\n\\1-grams:\n-3 <unk>\n-99 <s>\n-1 </s>\n-0.5 the\n-1.5 who\n\n\\end\\\n"


def write(folder, text, name="study.toml"):
    (folder / name).write_text(text, encoding="utf-8")
    return folder / name


def run(path, **options):
    """Run a study, whose warnings are then in the result alone."""
    with warnings.catch_warnings(action="ignore", category=psylm.PsylmWarning):
        return psylm.run(path, **options)


def contents(folder):
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in folder.rglob("*") if path.is_file()}
