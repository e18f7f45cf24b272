"""The explorer: an interactive HTML page that shows a fitted network.

``sequence`` reads the networks and correlation matrices from the fitted estimator, and
``coordinates`` computes their layout. ``payload`` converts both to JSON data, in which
``encoding`` compresses the arrays. ``explore`` embeds that data in an HTML document,
together with the scripts in ``page/`` that draw it.
"""
