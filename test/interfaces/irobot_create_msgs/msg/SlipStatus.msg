std_msgs/Header header
bool is_slipping
