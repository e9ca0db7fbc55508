def prepare(X, **_):
    def covariance():
        centred = X - X.mean(axis=0)
        S = centred.T @ centred
        S /= len(X)
        return S

    return covariance
