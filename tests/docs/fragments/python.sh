if PYTHONPATH=$build/python python3 -c 'import numpy, tegula' 2>/dev/null; then
    PYTHONPATH=$build/python exits 0 python3 saxpy.py
    prints '^4 0.001$'
else
    echo "skipped: the Python page needs the package and NumPy"
fi
if PYTHONPATH=$build/python python3 -c 'import tegula.jax' 2>/dev/null; then
    PYTHONPATH=$build/python exits 0 python3 jitted.py
    prints '^\[0.25 0.25 0.25 0.25\]$'
fi
