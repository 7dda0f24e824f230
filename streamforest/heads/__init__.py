"""Supervised trees and their bagged ensembles."""
