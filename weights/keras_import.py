from weights.importers import import_model as import_keras

__all__ = ["import_keras"]
