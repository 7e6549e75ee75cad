"""All use of pycocoevalcap: its Python scorers, and the two Java programs that it ships."""
