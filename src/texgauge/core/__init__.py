"""What every other part needs: argument checks, color, threads, progress and compilation."""
