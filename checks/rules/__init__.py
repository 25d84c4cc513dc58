"""The bundled rules and trials. Every `Rule` and `Trial` that a module here names is part of the rule book."""
