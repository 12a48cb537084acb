"""The updates and sums in plain float64 NumPy, on the whole lattice, fed the same random bits."""

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.special import expit

from gmm_mpi.sampling.disorder import linear_field, quadratic_field

SEAM = {"periodic": 1, "antiperiodic": -1, "open": 0}
WORD = 0xFFFFFFFF


def philox(counter, key):
    """Philox4x32-10 on four counter words and two key words."""
    a, b, c, d = (np.asarray(word, np.uint64) for word in np.broadcast_arrays(*counter))
    k0, k1 = key
    for _ in range(10):
        left, right = a * np.uint64(0xD2511F53), c * np.uint64(0xCD9E8D57)
        a, b, c, d = (right >> 32) ^ b ^ k0, right & WORD, (left >> 32) ^ d ^ k1, left & WORD
        k0, k1 = (k0 + 0x9E3779B9) & WORD, (k1 + 0xBB67AE85) & WORD
    return a, b, c, d


def uniform(word):
    return ((word >> 1) + 0.5) / 2**31


def logistic(t, word):
    """True with probability sigmoid(t)."""
    return (t > 0) ^ (uniform(word) < expit(-abs(t)))


class Reference:
    """`offset` is the global number of the first site, for a slice of a larger lattice."""

    def __init__(self, spec, phi, z, offset=0):
        self.point, self.model, self.key = spec.point, spec.point.model, int(spec.id[:16], 16)
        self.phi, self.z = phi.astype(float), z.astype(int)
        whole = tuple(slice(0, n) for n in phi.shape)
        self.h, self.r = linear_field(spec, whole), quadratic_field(spec, whole)
        self.x = np.indices(phi.shape)
        self.site = offset + np.arange(phi.size).reshape(phi.shape)
        self.colour = self.x.sum(axis=0) % 2
        # The sign of each site's link to the one before it.
        self.signs = [
            np.where(x == 0, SEAM[kind], 1)
            for x, kind in zip(self.x, self.model.boundary, strict=True)
        ]
        self.links = sum(abs(s) + abs(np.roll(s, -1, a)) for a, s in enumerate(self.signs))

    def neighbours(self, values):
        return sum(
            s * np.roll(values, 1, a) + np.roll(s * values, -1, a) for a, s in enumerate(self.signs)
        )

    def block(self, index, purpose):
        step, place = self.moment
        counter = (index & WORD, index >> 32 | purpose << 16, step & WORD, step >> 32 | place << 16)
        return philox(counter, (self.key & WORD, self.key >> 32))

    def step(self, number):
        self.flips = 0
        for place, update in enumerate(self.point.update):
            self.moment = number, place
            if update.kind == "cluster":
                self.cluster()
            else:
                self.half_sweep(update, 0)
                self.half_sweep(update, 1)

    def half_sweep(self, update, colour):
        v, sigma2, phi, z = self.point.v, self.model.sigma2, self.phi, self.z
        first_of_two = self.site // 2 % 2 == 0
        a, b, c, d = self.block(self.site // 4, colour)
        word, angle = np.where(first_of_two, a, b), 2 * np.pi * d / 2**32
        normal = np.sqrt(-2 * np.log(uniform(c))) * np.where(
            first_of_two, np.cos(angle), np.sin(angle)
        )
        s = self.neighbours(phi) + self.h
        A = self.links / 2 + 1 / (2 * sigma2) + self.r / 2
        omega = np.sqrt(2 * A)
        if update.kind == "heatbath":
            z = np.where(logistic(v * s / (A * sigma2), word), 1, -1)
        elif update.kind == "gibbs":
            z = np.where(logistic(2 * v * phi / sigma2, word), 1, -1)
        mu = (z * v / sigma2 + s) / (2 * A)
        turn = update.angle + omega * update.length
        phi = {
            "heatbath": mu + normal / omega,
            "hamiltonian": mu + (phi - mu) * np.cos(turn) + normal / omega * np.sin(turn),
            "reflect": 2 * mu - phi,
            "gibbs": phi,
        }[update.kind]
        mine = self.colour == colour
        self.flips += np.sum(mine & (z != self.z))
        self.phi, self.z = np.where(mine, phi, self.phi), np.where(mine, z, self.z)

    def cluster(self):
        local = np.arange(self.phi.size).reshape(self.phi.shape)
        ends = []
        for axis, sign in enumerate(self.signs):
            words = self.block(self.site // 4, axis)
            word = np.choose(self.site // 2 % 2 + 2 * self.colour, words)
            product = sign * self.phi * np.roll(self.phi, 1, axis)
            bonded = uniform(word) > np.exp(-2 * np.maximum(product, 0))
            ends.append([local[bonded], np.roll(local, 1, axis)[bonded]])
        ends = np.hstack(ends)
        graph = coo_array((np.ones(ends.shape[1]), tuple(ends)), (local.size,) * 2)
        label = connected_components(graph, directed=False)[1]
        smallest = self.site.ravel()[np.unique(label, return_index=True)[1]]
        energy = np.bincount(label, (self.h * self.phi).ravel())
        self.weights = np.bincount(label, self.z.ravel())
        sign = np.where(logistic(-2 * energy, self.block(smallest, 4)[0]), -1, 1)
        self.phi, self.z = (
            values * sign[label].reshape(local.shape) for values in (self.phi, self.z)
        )

    def sums(self):
        phi, z, h = self.phi, self.z, self.h
        diagonal = self.links + self.r
        force = diagonal * phi - self.neighbours(phi)
        sums = {
            "phi": phi,
            "z": z,
            "phi2": phi**2,
            "z_phi": z * phi,
            "z_force": z * (force - h),
            "z_stiffness": z * (diagonal * z - self.neighbours(z)),
            "z_links": z * self.neighbours(z) / 2,
            "z_flips": self.flips,
            "linear_phi": h * phi,
            "linear_z": h * z,
            "action": phi * (force / 2 - h)
            + (phi - self.point.v * z) ** 2 / (2 * self.model.sigma2),
        }
        for axis, (x, kind) in enumerate(zip(self.x, self.model.boundary, strict=True)):
            angle = (2 if kind == "periodic" else 1) * np.pi * (x + 0.5) / phi.shape[axis]
            for name, values in (("phi", phi), ("z", z)):
                sums[f"{name}_cos_{axis}"] = values * np.cos(angle)
                sums[f"{name}_sin_{axis}"] = values * np.sin(angle)
        if self.point.update[-1].kind == "cluster":
            sums |= {"cluster_z2": self.weights**2, "cluster_z4": self.weights**4}
        return {name: np.sum(values) for name, values in sums.items()}
