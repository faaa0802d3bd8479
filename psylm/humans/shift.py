"""The check for shifted times, which `read_spr` shares with `join`."""

from psylm.tables.plausibility import check_shift as check_shift
