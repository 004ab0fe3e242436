"""Who is acting, and which datasets and patients they may see."""
