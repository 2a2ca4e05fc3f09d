"""The README's example: one year's progression of diabetes in 442 patients (Efron et al. 2004)."""

from sklearn.datasets import load_diabetes

from sdrformula import sdr

df = load_diabetes(as_frame=True, scaled=False).frame
res = sdr("target ~ age + bmi + bp + log(s3) + s5", data=df, method="save", nslices=4)
print(res.summary())
