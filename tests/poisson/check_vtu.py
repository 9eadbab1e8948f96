"""Checks solutions on the unit box with meshio. Arguments: KIND ROWS NORM, for each file KIND.vtu."""

import sys

import meshio  # type: ignore[import-untyped,import-not-found,unused-ignore]
import numpy as np

# In VTK's order: the ends of the edge that each further node is the middle of.
EDGES = [(0, 1), (1, 2), (0, 2), (0, 3), (1, 3), (2, 3)]

for kind, rows, norm in zip(sys.argv[1::3], sys.argv[2::3], sys.argv[3::3], strict=True):
    mesh = meshio.read(f"{kind}.vtu")
    assert len(mesh.points) == int(rows)
    assert np.isclose(np.linalg.norm(mesh.point_data["u"]), float(norm), rtol=1e-12)
    assert (mesh.cell_data["conductivity"][0] == 1).all()
    nodes = mesh.points[mesh.cells_dict[kind]]
    dimension = 2 if kind.startswith("triangle") else 3
    if kind == "hexahedron":
        sides, share = [1, 3, 4], 1.0
        assert np.allclose(nodes[:, 0] + nodes[:, 6], nodes[:, 2] + nodes[:, 4])
    else:
        sides, share = [1, 2, 3][:dimension], 1 / 2 if dimension == 2 else 1 / 6
        for middle, (a, b) in zip(range(dimension + 1, nodes.shape[1]), EDGES, strict=False):
            assert np.allclose(2 * nodes[:, middle], nodes[:, a] + nodes[:, b])
    volumes = share * np.linalg.det((nodes[:, sides] - nodes[:, :1])[:, :, :dimension])
    assert (volumes > 0).all()
    assert np.isclose(volumes.sum(), 1)
