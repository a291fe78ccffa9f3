"""Recipes, sweeps and questionnaire keys, as validated, typed values."""
