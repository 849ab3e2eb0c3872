"""How close default fits come to the truth, beside the peers."""
