"""The OpenFOAM (v2412) case behind `sample:channel`: lead-lithium in a 2-D stepped channel.

The vertical field B0 [T] acts as the quasi-static Lorentz drag f = -sigma B0^2 u_x e_x, entered as
a Darcy coefficient d_x = sigma B0^2 / mu. Induced field and Joule heating are not modelled.
p and p_rgh are kinematic: times RHO they are in Pa. Run `blockMesh`, then `SOLVER`, in the case.
"""

import math
from pathlib import Path

SOLVER = "buoyantBoussinesqPimpleFoam"
RHO, MU, SIGMA, BETA, CP, KAPPA = 9806.0, 1.93e-3, 7.82e5, 1.3e-4, 189.5, 20.93
U_IN, T_IN, T_TOP, T_BOTTOM, DEPTH = 0.0492, 600, 550, 650, 1e-4
XS = [0, 0.03, 0.04, 0.07, 0.08, 0.11, 0.12, 0.2]
YS = [0, 0.008, 0.014, 0.02]
STEPS = {(1, 2): "topSteps", (3, 0): "bottomStep", (5, 2): "topSteps"}  # solid blocks
CELL_SIZE = 0.000527  # 14,440 cells; 0.002 gives 950


def _block_mesh(cell_size: float) -> str:
    columns, rows = len(XS) - 1, len(YS) - 1

    def vertex(i: int, j: int, k: int) -> int:
        return i + (columns + 1) * (j + (rows + 1) * k)

    def cells(edges: list[float], i: int) -> int:
        return math.ceil((edges[i + 1] - edges[i]) / cell_size - 1e-9)

    def patch_towards(i: int, j: int) -> str | None:
        if not 0 <= i < columns:
            return "inlet" if i < 0 else "outlet"
        return STEPS.get((i, j)) if 0 <= j < rows else "walls"

    blocks = []
    faces: dict[str, list[str]] = {
        name: [] for name in ("inlet", "outlet", "walls", "topSteps", "bottomStep")
    }
    for i, j in ((i, j) for i in range(columns) for j in range(rows) if (i, j) not in STEPS):
        ring = [(i, j), (i + 1, j), (i + 1, j + 1), (i, j + 1)]
        corners = " ".join(str(vertex(*corner, k)) for k in (0, 1) for corner in ring)
        counts = f"{cells(XS, i)} {cells(YS, j)} 1"
        blocks.append(f"    hex ({corners}) fluid ({counts}) simpleGrading (1 1 1)")
        for edge, neighbour in enumerate([(i, j - 1), (i + 1, j), (i, j + 1), (i - 1, j)]):
            if patch := patch_towards(*neighbour):
                p, q = ring[edge], ring[(edge + 1) % 4]
                face = vertex(*p, 0), vertex(*q, 0), vertex(*q, 1), vertex(*p, 1)
                faces[patch].append(f"({' '.join(map(str, face))})")
    kinds = {"inlet": "patch", "outlet": "patch"}
    lists = {
        "vertices": [f"    ({x} {y} {z})" for z in (0, DEPTH) for y in YS for x in XS],
        "blocks": blocks,
        "boundary": [
            f"    {name} {{ type {kinds.get(name, 'wall')}; faces ({' '.join(listed)}); }}"
            for name, listed in faces.items()
        ],
    }
    text = "".join(name + "\n(\n" + "\n".join(lines) + "\n);\n" for name, lines in lists.items())
    return text + "defaultPatch { name frontAndBack; type empty; }\n"


def write_case(
    folder: Path,
    b0: float,
    cell_size: float = CELL_SIZE,
    *,
    end: float = 3.0,
    every: float = 0.025,
    courant: float = 0.9,
    binary: bool = True,
    compress: bool = False,
) -> None:
    """Write the case for the field `b0` [T], to run until `end` [s] and save `every` [s]."""

    def write(name: str, body: str, kind: str = "dictionary") -> None:
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(
            f"FoamFile\n{{\n    version 2.0;\n    format ascii;\n    class {kind};\n"
            f"    object {path.name};\n}}\n\n{body.strip()}\n"
        )

    def field(
        name: str, dimensions: str, value: object, inlet: str, outlet: str, walls: str, *steps: str
    ) -> None:
        top, bottom = steps or (walls, walls)
        conditions = {"inlet": inlet, "outlet": outlet, "walls": walls}
        conditions |= {"topSteps": top, "bottomStep": bottom, "frontAndBack": "empty"}
        rows = "".join(f"    {patch} {{ type {kind}; }}\n" for patch, kind in conditions.items())
        write(
            f"0/{name}",
            f"dimensions [{dimensions}];\n\ninternalField uniform {value};\n\n"
            f"boundaryField\n{{\n{rows}}}",
            "volVectorField" if name == "U" else "volScalarField",
        )

    def fixed(value: object) -> str:
        return f"fixedValue; value uniform {value}"

    def outflow(value: object) -> str:
        return f"inletOutlet; inletValue uniform {value}; value uniform {value}"

    flux, calc = "fixedFluxPressure; value uniform 0", "calculated; value uniform 0"
    field("U", "0 1 -1 0 0 0 0", "(0 0 0)", fixed(f"({U_IN} 0 0)"), outflow("(0 0 0)"), "noSlip")
    field(
        "T",
        "0 0 0 1 0 0 0",
        T_IN,
        fixed(T_IN),
        outflow(T_IN),
        "zeroGradient",
        fixed(T_TOP),
        fixed(T_BOTTOM),
    )
    field("p_rgh", "0 2 -2 0 0 0 0", 0, flux, fixed(0), flux)
    field("alphat", "0 2 -1 0 0 0 0", 0, calc, calc, calc)

    write(
        "constant/g",
        "dimensions [0 1 -2 0 0 0 0];\nvalue (0 -9.81 0);",
        "uniformDimensionedVectorField",
    )
    write("constant/turbulenceProperties", "simulationType laminar;")
    write(
        "constant/transportProperties",
        f"transportModel Newtonian;\nnu {MU / RHO:.10g};\nbeta {BETA};\nTRef {T_IN};\n"
        f"Pr {MU * CP / KAPPA:.10g};\nPrt 1;\nrho {RHO}; // not read by the solver",
    )
    write(
        "constant/fvOptions",
        f"""
// B0 = {b0} T
lorentzDrag
{{
    type explicitPorositySource;
    explicitPorositySourceCoeffs
    {{
        selectionMode cellZone;
        cellZone fluid;
        type DarcyForchheimer;
        d ({SIGMA * b0**2 / MU:.10g} 0 0);
        f (0 0 0);
        coordinateSystem {{ origin (0 0 0); e1 (1 0 0); e2 (0 1 0); }}
    }}
}}""",
    )
    write("system/blockMeshDict", _block_mesh(cell_size))
    write("system/decomposeParDict", "numberOfSubdomains 2;\nmethod simple;\ncoeffs { n (2 1 1); }")
    write(
        "system/controlDict",
        f"""
application {SOLVER};
startFrom startTime;
startTime 0;
stopAt endTime;
endTime {end};
deltaT 1e-4;
adjustTimeStep yes;
maxCo {courant};
maxDeltaT 0.005;
writeControl adjustableRunTime;
writeInterval {every};
writeFormat {"binary" if binary else "ascii"};
writePrecision 10;
writeCompression {"on" if compress else "off"};
timeFormat general;
timePrecision 8;
runTimeModifiable no;""",
    )
    write(
        "system/fvSchemes",
        """
ddtSchemes { default backward; }
gradSchemes { default Gauss linear; }
divSchemes
{
    default none;
    div(phi,U) Gauss limitedLinearV 1;
    div(phi,T) Gauss limitedLinear 1;
    div((nuEff*dev2(T(grad(U))))) Gauss linear;
}
laplacianSchemes { default Gauss linear orthogonal; }
interpolationSchemes { default linear; }
snGradSchemes { default orthogonal; }""",
    )
    write(
        "system/fvSolution",
        """
solvers
{
    p_rgh { solver GAMG; smoother DICGaussSeidel; tolerance 1e-6; relTol 0.05; }
    p_rghFinal { $p_rgh; relTol 0; }
    "(U|T)(|Final)" { solver smoothSolver; smoother symGaussSeidel; tolerance 1e-7; relTol 0; }
}
PIMPLE
{
    momentumPredictor yes;
    nOuterCorrectors 2;
    nCorrectors 2;
    nNonOrthogonalCorrectors 0;
    pRefCell 0;
    pRefValue 0;
}""",
    )
