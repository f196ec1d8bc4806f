"""The model APIs that `DemoModel` serves, written from their SDKs, documents and bug reports.

They import nothing from Driplet's clients, so that they can judge them.
"""
