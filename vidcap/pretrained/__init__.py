"""Load and call other people's models, through transformers and the Hugging Face hub."""
