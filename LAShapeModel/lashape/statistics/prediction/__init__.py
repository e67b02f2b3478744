"""Penalised logistic and Cox models, their cross-validation and their metrics.

scikit-learn and statsmodels are imported where they are used. Applying a fitted `RiskModel` needs neither.
"""
