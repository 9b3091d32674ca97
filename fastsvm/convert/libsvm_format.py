"""What both directions need to know of LIBSVM's model text. docs/libsvm.md is the user's view.

LIBSVM's decision value is the kernel sum minus rho. For classes i < j a value above 0 means i, so it is the negative
of our score, and a value of exactly 0 means j in both. model/libsvm_layout.py has the order of the coefficients.
"""

from fastsvm.settings import Task

# The task, and whether it is the nu form.
SVM_TYPES: dict[str, tuple[Task, bool]] = {
    "c_svc": ("classify", False),
    "nu_svc": ("classify", True),
    "one_class": ("outliers", True),
    "epsilon_svr": ("regress", False),
    "nu_svr": ("regress", True),
}
# Our name, and the parameters that the header has.
KERNEL_TYPES: dict[str, tuple[str, tuple[str, ...]]] = {
    "linear": ("linear", ()),
    "polynomial": ("poly", ("degree", "gamma", "coef0")),
    "rbf": ("rbf", ("gamma",)),
    "sigmoid": ("sigmoid", ("gamma", "coef0")),
    "precomputed": ("precomputed", ()),
}
LABEL_LIMIT = 2**31  # labels are C ints
