"""Supervised reduction: pool or drop features only where models of ``y`` lose nothing.

``data`` prepares the rows, the encoded ``target`` and the ``folds``. ``refinement``
describes the possible reductions. ``search`` lets ``ridge`` and ``boosting`` propose
ever finer ones within each fold, until the models accept one by the rule in
``scoring``. ``estimators`` validates with the user's own estimator or scorer instead.
"""
