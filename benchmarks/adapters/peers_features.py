from causallearn.search.ConstraintBased.PC import pc


def causal_learn(feature, X, **_):
    if feature != "pc":
        raise NotImplementedError("it has only the PC algorithm")
    return lambda: pc(X, 0.01, max_k=3, show_progress=False).G.graph
