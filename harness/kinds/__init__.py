"""The kinds of question, one package each. The engine imports none: `question/kind.py` lists them."""
