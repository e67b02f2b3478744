# These modules can be imported only inside Slicer or the test host.
collect_ignore = ["in_slicer.py", "user.py"]
