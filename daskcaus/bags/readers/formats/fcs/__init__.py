"""Folders of FCS files, from flow and mass cytometry."""
