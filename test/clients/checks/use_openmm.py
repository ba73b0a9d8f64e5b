"""OpenMM's CUDA platform, against its Reference platform."""

import numpy as np
import openmm
from checking import check, main
from openmm import unit

SIDE, ALONG = 2.0, 5  # Nanometres, and ions.


def salt():
    """Ions near the points of a lattice, with their charges summed by particle mesh Ewald."""
    system, force = openmm.System(), openmm.NonbondedForce()
    system.setDefaultPeriodicBoxVectors(*SIDE * np.eye(3))
    points = np.indices([ALONG] * 3).reshape(3, -1).T[1:]
    for number in range(len(points)):
        system.addParticle(30)
        force.addParticle((-1) ** number, 0.25, 0.4)
    force.setNonbondedMethod(force.PME)
    force.setCutoffDistance(0.9)
    force.setPMEParameters(3.0, 16, 18, 20)
    force.setReciprocalSpaceForceGroup(1)
    system.addForce(force)
    return system, (points + np.random.default_rng(1).uniform(-0.15, 0.15, points.shape)) * SIDE / ALONG


def measure(platform, **properties):
    """The forces and energy of each half of the sum, and where three steps lead."""
    (system, positions), integrator = salt(), openmm.VerletIntegrator(0.002)
    context = openmm.Context(system, integrator, openmm.Platform.getPlatformByName(platform), properties)
    context.setPositions(positions)
    results = []
    for group in 0, 1:
        state = context.getState(forces=True, energy=True, groups={group})
        results += [state.getForces(asNumpy=True), state.getPotentialEnergy()]
    integrator.step(3)
    results.append(context.getState(velocities=True).getVelocities(asNumpy=True))
    return [result.value_in_unit_system(unit.md_unit_system) for result in results]


def matches(precision, tolerance):
    pairs = zip(measure("CUDA", Precision=precision), measure("Reference"), strict=True)
    errors = [np.abs(got - expected).max() / np.abs(expected).max() for got, expected in pairs]
    assert np.max(errors) < tolerance, errors
    return f"{np.max(errors):.1e}"


@check
def pme():
    return matches("single", 1e-4)


@check
def pme_double():
    return matches("double", 1e-6)


main()
