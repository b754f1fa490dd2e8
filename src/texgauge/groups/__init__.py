"""Do groups of images differ, and is the comparison fair?"""
