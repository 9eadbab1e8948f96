// A bearing bracket, in millimetres: a foot with four bolt holes, and a bore held up by a web and a rib.
//
//     gmsh -3 -order 2 examples/bracket.geo -o bracket.msh
//     ambivec poisson bracket.msh --order 2 --source 0 --dirichlet bore=90 --dirichlet bolts=20 --precond amg --out u.vtu
SetFactory("OpenCASCADE");
Box(1) = {-50, -10, 0, 100, 60, 10};
Box(2) = {-18, 30, 10, 36, 12, 45};
Cylinder(3) = {0, 20, 58, 0, 28, 0, 22};
Wedge(4) = {0, 0, 0, 34, 24, 8};
Rotate {{1, 1, 1}, {0, 0, 0}, 2 * Pi / 3} { Volume{4}; }
Rotate {{0, 0, 1}, {0, 0, 0}, Pi} { Volume{4}; }
Translate {4, 30, 10} { Volume{4}; }
BooleanUnion(5) = { Volume{1}; Delete; }{ Volume{2:4}; Delete; };

Cylinder(6) = {0, 0, 58, 0, 60, 0, 13};
For k In {0:3}
  x = 72 * (k % 2) - 36;
  y = 34 * Floor(k / 2) + 3;
  Cylinder(7 + k) = {x, y, -1, 0, 0, 12, 6};
EndFor
BooleanDifference(11) = { Volume{5}; Delete; }{ Volume{6:10}; Delete; };

Physical Volume("steel") = {11};
Physical Surface("bore") = Surface In BoundingBox {-14, 19, 44, 14, 49, 72};
Physical Surface("bolts") = Surface In BoundingBox {-43, -4, -1, -29, 44, 11};
Physical Surface("bolts") += Surface In BoundingBox {29, -4, -1, 43, 44, 11};
Mesh.MeshSizeMax = 3;
