"""A helical scan takes weighted FBP (Stierstorfer et al., Phys. Med. Biol. 49, 2004).

`helix` recognises the scan. `wedges` chooses the views to rebin it to, whose rays are parallel seen
along z. `rebinning` makes and filters them, and `reconstruction` has the kernels back project them.
`cone_correction` removes the shading that a slow table would add.
"""
