"""Long-term memory: records, their stores, reconciliation and ranking. Every call blocks."""
