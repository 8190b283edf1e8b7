"""An inspector who must learn q(s | o) from samples. Needs scikit-learn."""
