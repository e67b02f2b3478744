"""The largest accepted inputs. Each limit is checked from a header or a listing, before the data is loaded."""

# Several times a whole-body CT, and 2 GB at 16 bits per voxel.
MAX_VOXELS = 1_000_000_000
# Marching cubes on a 0.3 mm CT gives an atrium about 500,000 vertices.
MAX_VERTICES = 3_000_000
# The size of a mesh of MAX_VERTICES vertices in an ASCII format.
MAX_MESH_BYTES = 600_000_000
# At this count, the registered shapes alone occupy several gigabytes.
MAX_SUBJECTS = 20_000
# A table of about a million catheter points.
MAX_TEXT_BYTES = 50_000_000
# The unpacked size of a zip. A cardiac CT of 20 phases at 0.4 mm is about 5 GB.
MAX_ARCHIVE_BYTES = 20_000_000_000
