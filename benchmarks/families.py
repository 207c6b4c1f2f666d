"""Families of curves that people fit.

A parameter is drawn as a reduced value `v`, which is free of units. Its kind turns that into the formula's
own value, by an expression in the `origin` and `span` of x, the `baseline` and `size` of y, and the
parameters before it.
"""

from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from tests.references import FUNCTIONS

CALENDARS = {  # The ranges of the first x, and of the span.
    "years": ((1850, 1950), (60, 150)),
    "Julian dates": ((2_450_000, 2_461_000), (30, 3000)),
    "Unix seconds": ((1.5e9, 1.8e9), (1e5, 1e8)),
}
ANY = tuple(CALENDARS)


@dataclass(frozen=True)
class Kind:
    """What a parameter means. Called with the range of the true reduced value, it gives a parameter."""

    value: str
    bounds: tuple[float, float]
    """Generous limits on the reduced value, for one who knows the meaning but not the truth."""
    role: str = ""
    """`width`, `frequency`, `period` and `phase` have a plain value, and a `threshold` has no gradient."""
    truth: tuple[float, float] = (0, 0)

    def __call__(self, low: float, high: float, times: str = "1") -> "Kind":
        return replace(self, truth=(low, high), value=f"({self.value})*({times})")


height = Kind("v*size", (-5, 5))
amount = Kind("v*size", (1e-3, 1e3))
level = Kind("baseline + v*size", (-3, 3))
slope = Kind("v*size/span", (-30, 30))
place = Kind("origin + v*span", (-0.1, 1.1))
threshold = Kind("origin + v*span", (0, 1), "threshold")
width = Kind("v*span", (1e-3, 3), "width")
scale = Kind("v*span", (1e-4, 30))
rate = Kind("v/span", (1e-2, 1e3))
number = Kind("v", (-10, 10))
positive = Kind("v", (0.03, 30))
share = Kind("v", (0, 1))
ratio = Kind("v", (1e-2, 1e6))
# The reduced value of these three is the number of cycles in the span. The rows set the upper bound.
frequency = Kind("v/span", (0.3, np.inf), "frequency")
angular = Kind("2*pi*v/span", (0.3, np.inf), "frequency")
period = Kind("span/v", (0.3, np.inf), "period")


def phase(angular_frequency: str = "0") -> Kind:
    """The reduced value is the phase at the origin of the rows; the formula's is at x = 0."""
    value = f"(v - ({angular_frequency})*origin + pi) % (2*pi) - pi"
    return Kind(value, (-np.pi, np.pi), "phase")(-np.pi, np.pi)


class Family:
    """A formula and its parameters.

    Args:
        start: The first x as a share of the last, where x is measured from zero.
        spans: The range of the last x, where the formula's constants fix its unit.
        calendars: The origins that the formula can represent in float64.
    """

    def __init__(self, formula: str, *, start=0.0, spans=None, calendars=(), **parameters: Kind):
        self.formula, self.parameters = formula, parameters
        self.start, self.spans, self.calendars = start, spans, calendars

    def having(self, *roles: str) -> np.ndarray:
        """Which of the parameters have one of some roles."""
        return np.array([kind.role in roles for kind in self.parameters.values()])

    def predict(self, x, params):
        return evaluate(self.formula, {"x": x} | params)


# fmt: off
FAMILIES = {
    # Decays
    "decay": Family("A*exp(-k*x) + c", A=height(0.5, 2), k=rate(1.5, 15), c=level(-1, 3)),
    "half_life": Family("N0*0.5^(x/T)", N0=height(0.5, 2), T=scale(0.08, 0.6)),
    "two_decays": Family(
        "A1*exp(-x/tau1) + A2*exp(-x/tau2) + c",
        A1=height(0.5, 2), tau1=scale(0.015, 0.06), A2=height(0.3, 1), tau2=scale(0.2, 0.5), c=level(0, 0.3)),
    "stretched_decay": Family(
        "A*exp(-(x/tau)**beta)", start=1e-3, A=height(0.5, 2), tau=scale(0.05, 0.4), beta=positive(0.4, 1.8)),
    "inversion_recovery": Family(
        "abs(M0*(1 - 2*q*exp(-x/T1)))", M0=amount(0.5, 2), q=share(0.8, 1), T1=scale(0.1, 0.4)),
    "diffusion_correlation": Family(
        "G0/((1 + x/tauD)*sqrt(1 + x/(25*tauD))) + Ginf", start=1e-5,
        G0=height(0.5, 2), tauD=scale(1e-3, 0.03), Ginf=level(0, 1)),
    # Peaks
    "gaussian": Family(
        "A*exp(-(x - mu)^2/(2*s^2)) + c", calendars=ANY,
        A=height(0.5, 2), mu=place(0.15, 0.85), s=width(0.015, 0.15), c=level(-1, 10)),
    "gaussian_on_slope": Family(
        "area/(s*sqrt(2*pi))*exp(-0.5*((x - mu)/s)**2) + m*x + b", calendars=("years",),
        s=width(0.02, 0.1), area=height(0.5, 2, "2.5*s"), mu=place(0.2, 0.8), m=slope(-1, 1),
        b=Kind("baseline + v*size - m*origin", (-3, 3))(0, 2)),
    "two_gaussians": Family(
        "A1*exp(-((x - m1)/w1)**2) + A2*exp(-((x - m2)/w2)**2) + c", calendars=ANY,
        A1=height(0.5, 2), m1=place(0.25, 0.42), w1=width(0.04, 0.12),
        A2=height(0.3, 2), m2=place(0.55, 0.75), w2=width(0.04, 0.12), c=level(0, 1)),
    "three_gaussians": Family(
        "h1*exp(-(x-c1)**2/(2*s1**2)) + h2*exp(-(x-c2)**2/(2*s2**2)) + h3*exp(-(x-c3)**2/(2*s3**2))",
        calendars=ANY,
        h1=height(0.3, 2), c1=place(0.12, 0.3), s1=width(0.02, 0.07),
        h2=height(0.3, 2), c2=place(0.42, 0.58), s2=width(0.02, 0.07),
        h3=height(0.3, 2), c3=place(0.7, 0.88), s3=width(0.02, 0.07)),
    "two_lorentzians": Family(
        "A1/(1 + ((x - x1)/g1)^2) + A2/(1 + ((x - x2)/g2)^2) + c", calendars=ANY,
        A1=height(0.5, 2), x1=place(0.2, 0.45), g1=width(0.01, 0.06),
        A2=height(0.3, 2), x2=place(0.55, 0.8), g2=width(0.01, 0.06), c=level(0, 1)),
    "pseudo_voigt": Family(
        "A*(eta/(1 + 4*((x - x0)/fwhm)^2) + (1 - eta)*exp(-4*log(2)*((x - x0)/fwhm)^2)) + c", calendars=ANY,
        A=height(0.5, 2), eta=share(0.1, 0.9), x0=place(0.3, 0.7), fwhm=width(0.04, 0.2), c=level(0, 1)),
    "skewed_peak": Family(
        "A*exp(-(x - xi)**2/(2*w**2))*(1 + erf(alpha*(x - xi)/(w*sqrt(2))))", calendars=ANY,
        A=height(0.5, 2), xi=place(0.2, 0.5), w=width(0.08, 0.2), alpha=number(2, 6)),
    "lognormal_peak": Family(
        "A*exp(-log(x/xc)**2/(2*s**2))", start=1e-3,
        A=height(0.5, 2), xc=scale(0.02, 0.3), s=replace(positive, role="width")(0.25, 0.9)),
    "peak_on_decay": Family(
        "B*exp(-x/tau) + A*exp(-0.5*((x - mu)/s)^2)",
        B=height(1, 3), tau=scale(0.15, 0.6), A=height(0.2, 1), mu=place(0.3, 0.8), s=width(0.01, 0.05)),
    # Doses, binding and enzymes
    "four_parameter_logistic": Family(
        "bottom + (top - bottom)/(1 + (x/IC50)^hill)", start=1e-5,
        bottom=level(0, 0.3), top=level(0.8, 1.5), IC50=scale(5e-4, 0.05), hill=positive(0.6, 2.5)),
    "hill": Family(
        "Emax*x**n/(K**n + x**n)", start=3e-3, Emax=height(0.5, 2), K=scale(0.04, 0.4), n=positive(1, 4)),
    "log_dose": Family(
        "bottom + (top - bottom)/(1 + 10^((logEC50 - log10(x))*hill))", start=1e-5,
        bottom=level(0, 0.3), top=level(0.8, 1.5), logEC50=Kind("v + log10(span)", (-6, 1))(-3.5, -1.2),
        hill=positive(0.6, 2)),
    "michaelis_menten": Family("Vmax*x/(Km + x)", start=0.01, Vmax=height(0.5, 2), Km=scale(0.03, 0.5)),
    "substrate_inhibition": Family(
        "Vmax*x/(Km + x*(1 + x/Ki))", start=2e-3, Vmax=amount(0.5, 2), Km=scale(0.01, 0.06),
        Ki=scale(0.2, 1)),
    "two_site_binding": Family(
        "B1*x/(Kd1 + x) + B2*x/(Kd2 + x)", start=1e-5,
        B1=height(0.5, 2), Kd1=scale(2e-4, 2e-3), B2=height(0.5, 2), Kd2=scale(0.03, 0.2)),
    # Pharmacokinetics
    "oral_dose": Family(
        "D*ka/(ka - ke)*(exp(-ke*x) - exp(-ka*x))", D=height(0.5, 2), ka=rate(12, 50), ke=rate(1.5, 6)),
    "lagged_dose": Family(
        "A*(exp(-ke*max(x - lag, 0)) - exp(-ka*max(x - lag, 0)))",
        A=height(0.5, 2), ke=rate(2, 5), lag=place(0.04, 0.2), ka=rate(12, 35)),
    "gamma_variate": Family(
        "K*x^alpha*exp(-x/beta)", start=0.01,
        alpha=positive(1.5, 4), beta=scale(0.05, 0.15), K=amount(0.3, 2, "beta**-alpha")),
    # Growth
    "logistic": Family(
        "K/(1 + exp(-r*(x - t0)))", calendars=ANY, K=height(0.5, 2), r=rate(7, 30), t0=place(0.3, 0.7)),
    "verhulst": Family(
        "K/(1 + C*exp(-r*x))", calendars=("years",),
        K=height(0.5, 2), r=rate(7, 13), C=ratio(15, 300, "exp(r*origin)")),
    "exponential_growth": Family(
        "a*exp(r*x)", calendars=("years",), r=rate(1, 6), a=amount(0.5, 2, "exp(-r*(origin + span))")),
    "gompertz": Family(
        "A*exp(-exp(-k*(x - ti)))", calendars=ANY, A=height(0.5, 2), k=rate(5, 20), ti=place(0.2, 0.55)),
    "richards": Family(
        "K/(1 + nu*exp(-r*(x - tm)))^(1/nu)", calendars=ANY,
        K=height(0.5, 2), nu=positive(0.4, 3), r=rate(10, 25), tm=place(0.35, 0.6)),
    "von_bertalanffy": Family(
        "Linf*(1 - exp(-K*(x - t0)))", start=0.05, Linf=height(0.5, 2), K=rate(2, 6), t0=place(-0.08, 0.03)),
    "weibull": Family("1 - exp(-(x/eta)^beta)", start=0.01, eta=scale(0.2, 0.6), beta=positive(0.8, 5)),
    # Waves and rings
    "sine": Family(
        "A*sin(w*x + phi) + c", calendars=ANY,
        A=height(0.5, 2), w=angular(1.5, 40), phi=phase("w"), c=level(-3, 10)),
    "cycle_on_trend": Family(
        "a + b*x + A*cos(2*pi*x/P + phi)", calendars=ANY,
        b=slope(-3, 3), a=Kind("baseline + v*size - b*origin", (-3, 3))(0, 10),
        A=height(0.3, 1), P=period(3, 30), phi=phase("2*pi/P")),
    "two_tones": Family(
        "A1*sin(2*pi*f1*x + p1) + A2*sin(2*pi*f2*x + p2)",
        A1=height(0.5, 2), f1=frequency(2, 9), p1=phase(),
        A2=height(0.3, 1), f2=frequency(11, 30), p2=phase()),
    "harmonics": Family(
        "m + a1*cos(w*x) + b1*sin(w*x) + a2*cos(2*w*x) + b2*sin(2*w*x)",
        m=level(0, 5), a1=height(0.5, 1.5), b1=height(-1, 1), w=angular(2, 6),
        a2=height(0.15, 0.5), b2=height(-0.5, 0.5)),
    "damped_ring": Family(
        "A*exp(-x/tau)*cos(2*pi*f*x + phi) + c",
        A=height(0.5, 2), tau=scale(0.15, 0.8), f=frequency(3, 30), phi=phase(), c=level(-1, 1)),
    "rabi": Family(
        "A*sin(Omega*x/2)**2*exp(-g*x) + c",
        A=height(0.5, 2), Omega=angular(2, 12), g=rate(0.5, 3), c=level(0, 0.3)),
    "wave_packet": Family(
        "A*exp(-((x - x0)/w)^2)*cos(k*(x - x0) + phi)", calendars=ANY,
        A=height(0.5, 2), x0=place(0.35, 0.65), w=width(0.1, 0.25), k=angular(6, 25), phi=phase()),
    # Resonances
    "driven_oscillator": Family(
        "F/sqrt((w0^2 - x^2)^2 + (gamma*x)^2)", start=0.05,
        w0=scale(0.3, 0.75), gamma=width(0.015, 0.15), F=amount(0.5, 2, "w0*gamma")),
    "fano": Family(
        "A*(q + 2*(x - Er)/G)**2/(1 + (2*(x - Er)/G)**2) + c", calendars=ANY,
        A=height(0.3, 1), q=number(0.7, 3), Er=place(0.3, 0.7), G=width(0.03, 0.15), c=level(0, 1)),
    # Power laws, and laws with physical constants
    "power_law": Family("a*x^b", start=0.01, b=number(0.3, 3), a=amount(0.5, 2, "span**-b")),
    "learning_curve": Family(
        "a*x**(-alpha) + Linf", start=1e-3,
        alpha=positive(0.2, 0.8), a=amount(0.05, 0.3, "span**alpha"), Linf=level(0.2, 2)),
    "cut_off_power_law": Family(
        "N*x^(-g)*exp(-x/xc)", start=0.01,
        g=number(0.3, 1.2), xc=scale(0.1, 0.5), N=amount(0.5, 2, "span**g")),
    "critical_point": Family(
        "M0*max(1 - x/Tc, 0)**beta", start=0.2, M0=height(0.5, 2), Tc=place(0.6, 0.9),
        beta=positive(0.3, 0.7)),
    "arrhenius": Family(
        "A*exp(-Ea/(8.314*x))", start=0.75, spans=(330, 1200),
        Ea=Kind("v*8.314*span", (1, 100))(8, 30), A=amount(0.5, 2, "exp(Ea/(8.314*span))")),
    "vogel_fulcher": Family(
        "eta0*exp(B/(x - T0))", start=0.6, spans=(350, 1500),
        B=scale(0.6, 1.5), T0=Kind("v*span", (0, 0.59))(0.25, 0.4),
        eta0=amount(0.5, 2, "exp(-B/(0.6*span - T0))")),
    "planck": Family(
        "C/(x^5*(exp(6.626e-34*2.998e8/(x*1.381e-23*T)) - 1))", start=0.05, spans=(1e-6, 3e-3),
        T=Kind("v*0.014388/span", (0.03, 30))(0.5, 1.6), C=amount(0.5, 2, "(0.014388/T)**5/21")),
    "diode": Family(
        "Is*(exp(x/(n*0.02585)) - 1)", start=0.6, spans=(0.5, 0.8),
        n=positive(1, 2), Is=amount(0.5, 2, "exp(-span/(n*0.02585))")),
    # Hinges, steps and dips
    "hinge": Family(
        "c + m*max(x - xb, 0)", calendars=ANY, c=level(-1, 3), m=slope(1, 5), xb=place(0.2, 0.8)),
    "broken_line": Family(
        "where(x < xb, yb + m1*(x - xb), yb + m2*(x - xb))", calendars=ANY,
        xb=place(0.2, 0.8), yb=level(0, 3), m1=slope(1.5, 4), m2=slope(-2, 0.5)),
    "step": Family(
        "a + b*(x > t0)", calendars=ANY, a=level(-1, 5), b=height(0.5, 2), t0=threshold(0.15, 0.85)),
    "blurred_edge": Family(
        "c + h/2*(1 + erf((x - x0)/(sqrt(2)*s)))", calendars=ANY,
        c=level(0, 2), h=height(-2, -0.5), x0=place(0.25, 0.75), s=width(0.015, 0.12)),
    "delayed_response": Family(
        "y0 + where(x > td, K*(1 - exp(-(x - td)/tau)), 0)", calendars=ANY,
        y0=level(0, 3), td=place(0.1, 0.45), K=height(0.5, 2), tau=scale(0.05, 0.25)),
    "absorption_dip": Family(
        "I0*(1 - d/(1 + ((x - x0)/g)**2))", calendars=ANY,
        I0=level(0.5, 2), d=share(0.05, 0.8), x0=place(0.15, 0.85), g=width(0.008, 0.06)),
    "box_transit": Family(
        "F0 - depth*(abs(x - tc) < dur/2)", calendars=ANY,
        F0=level(20, 200), depth=height(0.5, 2), tc=threshold(0.25, 0.75),
        dur=Kind("v*span", (0.01, 1), "threshold")(0.08, 0.3)),
    "morse_well": Family(
        "De*(1 - exp(-a*(x - re)))^2 + V0", start=0.15,
        De=height(0.5, 2), a=rate(4, 8), re=place(0.25, 0.35), V0=level(-2, 0)),
}
# fmt: on


@cache
def _compiled(expression: str):
    return compile(expression.replace("^", "**"), "<formula>", "eval")


def evaluate(expression: str, names: dict):
    with np.errstate(all="ignore"):
        return eval(_compiled(expression), FUNCTIONS | names)
