"""Turn clips into descriptions."""
