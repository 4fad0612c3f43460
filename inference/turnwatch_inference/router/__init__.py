"""The Dialog Router as published (Huang et al. 2021): a pretrained transformer over the dialog."""
