"""The commands `proa inspect` and `proa bench`. Their facts come from src/model/report.h."""
