"""The GasNet of Husbands et al. 2010 and docs/gasnet.md, a node and a link at a time."""

import math
from fractions import Fraction
from types import SimpleNamespace

import numpy as np

VARIANTS = ["gnet", "nchem", "gnetN", "gnetNw", "flatR", "flatRN", "flatE", "flatEN", "AddMod"]
VARIANTS += ["plexus", "receptor", "nonspatial", "power"]
INSTANT = ["gnetN", "gnetNw", "flatRN", "flatEN"]
EXTRA = {"gnetNw": 1, "AddMod": 1, "plexus": 2, "receptor": 2, "power": 2}
GAINS = [-4, -2, -1, -0.5, -0.25, -0.125, 0, 0.125, 0.25, 0.5, 1, 2, 4]


def scale(gene, low, high):
    return low + (high - low) * gene / 99


def pick(gene, options):
    return options[gene * len(options) // 100]


def angle(gene):
    return 2 * math.pi * gene / 100


def in_segment(dx, dy, radius, extent, orientation):
    """All five are in genes. Only a bearing along an axis can tie with an edge."""
    if dx * dx + dy * dy >= Fraction(radius, 2) ** 2:
        return False
    bearing = math.atan2(dy, dx) / angle(1)
    return ((bearing if dx and dy else round(bearing)) - orientation) % 100 < extent


def concentration(variant, source, target):
    """Eq. 2 at T = 1."""
    x, y = source[0] / 99, source[1] / 99
    if variant == "plexus":
        x += scale(source[19], 0, 0.5) * math.cos(angle(source[20]))
        y += scale(source[19], 0, 0.5) * math.sin(angle(source[20]))
    d, r = math.hypot(target[0] / 99 - x, target[1] / 99 - y), scale(source[16], 0.1, 0.6)
    if variant == "nchem" or (d >= r and not variant.startswith("flatE")):
        return 0
    if variant.startswith("flat"):
        return 1 / math.e
    if variant == "plexus":
        return 0.5
    return math.exp(-2 * d / r) * (pick(source[19], [0, 1, 2]) if variant == "gnetNw" else 1)


def pixel(genes, side):
    r, a = scale(genes[9], 0, side / 2), angle(genes[10])
    place = side / 2 - r * math.sin(a), side / 2 + r * math.cos(a)
    return tuple(min(max(math.floor(round(p, 9)), 0), side - 1) for p in place)


def sensed(genes, observation, sensitivity=None):
    """I of Eq. 1, from a square image or from a vector in -1..1."""
    if observation.ndim == 3:
        byte = int(observation[pixel(genes, len(observation))][0])
        return (sensitivity or 1) * byte / 255 * (Fraction(byte, 255) > Fraction(genes[11], 99))
    value = float(observation[(100 * genes[9] + genes[10]) * len(observation) // 10_000])
    return (
        value * (sensitivity or 2 ** scale(genes[10], 0, 5))
        if abs(value) > scale(genes[11], -1, 1)
        else 0
    )


def decode(genome, variant, wiring, motors):
    """Element [i, j] of either matrix is from node j to node i."""
    nodes, n = genome.tolist(), len(genome)
    weights, spread = np.zeros((n, n)), np.zeros((n, n))
    for i, target in enumerate(nodes):
        pairs = target[19 + EXTRA.get(variant, 0) :]
        for j, source in enumerate(nodes):
            dx, dy = target[0] - source[0], target[1] - source[1]
            if wiring == "full":
                weights[i, j] = scale(pairs[j], -1, 1)
            elif i == j:
                weights[i, j] = pick(source[12], [0, 1, -1])
            elif variant == "nonspatial":
                weights[i, j] = -1 if pairs[j] <= 8 else 1 if pairs[j] >= 91 else 0
            else:
                weights[i, j] = in_segment(dx, dy, *source[2:5]) - in_segment(dx, dy, *source[5:8])
            if i != j and variant == "nonspatial":
                gene = pairs[n + j]
                spread[i, j] = gene / 99 if wiring == "full" else max(0, (gene - 74) / 25)
            elif i != j:
                spread[i, j] = concentration(variant, source, target)
    gas = [1 if variant == "receptor" else pick(genes[14], [1, 2]) for genes in nodes]
    sensors = [i >= motors and pick(genes[8], [False, True]) for i, genes in enumerate(nodes)]
    return SimpleNamespace(
        variant=variant,
        nodes=nodes,
        weights=weights,
        spread=spread,
        gas=gas,
        sensors=sensors,
        held_nodes={},
        held_gases={},
        sensitivities={},
    )


def clamp(net, nodes, links, gases):
    """The edits of docs/controllers.md."""
    net.held_nodes, net.held_gases = nodes, gases
    for (j, i), weight in links.items():
        if isinstance(j, str):
            net.sensors[i], net.sensitivities[i] = weight != 0, weight
        else:
            net.weights[i, j] = weight


def concentrations(net, courses):
    """(2, n): C1 and C2 at each node."""
    levels = np.array([net.spread @ (courses * np.equal(net.gas, gas)) for gas in (1, 2)])
    for gas, level in net.held_gases.items():
        levels[gas - 1] = level
    return levels


def outputs(net, previous, courses, observation, slack=0.0):
    """The next O. Each rises with `slack`, which brackets what rounding can do before the
    transfer function: a small power is steep enough near 0 to need that."""
    result = []
    previous = [net.held_nodes.get(i, output) for i, output in enumerate(previous)]
    for i, (c1, c2) in enumerate(concentrations(net, courses).T):
        genes = net.nodes[i]
        terms = [w * o for w, o in zip(net.weights[i], previous, strict=True) if w]
        terms += [sensed(genes, observation, net.sensitivities.get(i))] if net.sensors[i] else []
        k0, b = pick(genes[17], GAINS), scale(genes[18], -1, 1)
        margin = slack * (1 + sum(map(abs, terms)))
        if i in net.held_nodes:
            result.append(net.held_nodes[i])
        elif net.variant == "power":  # section 5.2
            s = min(max((sum(terms) + b + margin) / (len(terms) + 1), -1), 1)
            exponents = np.clip([scale(genes[19], -1, 1) + c1, scale(genes[20], -1, 1) - c2], -1, 1)
            result.append(math.copysign(np.mean(abs(s) ** 10**exponents), s))
        elif net.variant == "AddMod":  # Eq. 5
            gamma = scale(genes[19], 0, 2)
            result.append(math.tanh(k0 * sum(terms) + b + gamma * (c1 - c2) + margin))
        else:
            if net.variant == "receptor":
                c1, c2 = (c1 * pick(gene, [0, 0.5, 1]) for gene in genes[19:21])
            k = min(max(k0 + (4 - k0) * c1 - (4 + k0) * c2, -4), 4)  # Eq. 4
            result.append(math.tanh(k * sum(terms) + b + margin))  # Eq. 1
    return np.array(result)


def time_courses(net, new_outputs, courses):
    """Eq. 3: the next T."""
    result = []
    for i, (c1, c2) in enumerate(concentrations(net, courses).round(6).T):
        genes = net.nodes[i]
        c2 = c1 if net.variant == "receptor" else c2
        emitting = pick(genes[13], [False, new_outputs[i] > 0.5, c1 > 0.1, c2 > 0.1])
        emitting = emitting and net.variant != "nchem"
        s = scale(genes[15], 2, 11)
        if net.variant in INSTANT:
            result.append(float(emitting))
        else:
            result.append(min(1, courses[i] + 1 / s) if emitting else max(0, courses[i] - 1 / s))
    return np.array(result)


def action(outputs, size, motors):
    if motors == "direct":
        return outputs[:size]
    return [int(outputs[2 * k] > 0) - int(outputs[2 * k + 1] > 0) for k in range(size)]


def fitness(returns):
    """Eq. 6, with the best trial first, so that the worst has weight N."""
    n = len(returns)
    return 2 / (n * (n + 1)) * sum(i * r for i, r in enumerate(sorted(returns)[::-1], 1))
